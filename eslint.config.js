import js from "@eslint/js";
import globals from "globals";

const NEVER_HTML = "Text from a graph or a workflow must never become HTML.";
// The splat page's scripts are joined into one module, and share these names.
const SHARED = ["WALK_SPEED", "Walker", "clamp", "element", "listenToSticks", "offerHeadset", "showControls"];

export default [
  { ignores: ["**/vendor/", ".*/", "build/", "out/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: NEVER_HTML })),
      ],
    },
  },
  {
    files: ["core/splat/web/*.js"],
    languageOptions: { globals: Object.fromEntries(SHARED.map((name) => [name, "readonly"])) },
    rules: {
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-unused-vars": ["error", { varsIgnorePattern: `^(${SHARED.join("|")})$` }],
    },
  },
];
