// Play and scrub. Videos of different lengths keep to the same share of the way, as a preview and its refine do.
import { button, element } from "../panel.js";

const SLOWEST = 1 / 16; // the rates that browsers play at
const FASTEST = 16;
const DRIFT = 3; // frames

const frameOf = ({ video, fps, frames }) => Math.min(Math.floor(video.currentTime * fps), frames - 1);
const seconds = ({ frames, fps }) => Math.max(frames - 1, 1) / fps;

export class Timeline {
  /** `onFrame(clip)` is called when a clip's video has another frame to show. */
  constructor(onFrame) {
    this.onFrame = onFrame;
    this.play = button("Play", "Play or pause (Space)", () => this.toggle());
    this.slider = element("input", { type: "range", min: 0, value: 0, ariaLabel: "Frame" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.counter = element("span");
    this.root = element("div", { className: "timeline" }, this.play, this.slider, this.counter);
    this.set([]);
  }

  /** Each clip is `{video, frames, fps}`. The one with most frames leads. */
  set(clips) {
    this.pause();
    this.clips = clips;
    [this.lead] = [...clips].sort((one, other) => other.frames - one.frames);
    this.root.hidden = !this.lead;
    if (!this.lead) return;
    this.slider.max = this.lead.frames - 1;
    for (const clip of clips) {
      clip.video.playbackRate = Math.min(Math.max(seconds(clip) / seconds(this.lead), SLOWEST), FASTEST);
      clip.video.onseeked = () => this.onFrame(clip);
    }
    this.seek(0);
  }

  seek(frame) {
    if (!this.lead) return;
    this.pause();
    this.#mark(frame);
    for (const clip of this.clips) this.#place(clip);
  }

  step(frames) {
    this.seek(this.slider.valueAsNumber + frames);
  }

  toggle() {
    if (this.request || !this.lead) return this.step(0);
    this.play.textContent = "Pause";
    for (const { video } of this.clips) video.play().catch(() => {}); // it rejects when a pause overtakes it
    this.#follow();
  }

  pause() {
    cancelAnimationFrame(this.request);
    this.request = 0;
    this.play.textContent = "Play";
    for (const { video } of this.clips ?? []) video.pause();
  }

  #follow() {
    this.request = requestAnimationFrame(() => this.#follow());
    this.#mark(frameOf(this.lead));
    for (const clip of this.clips) {
      if (clip.video.seeking) continue;
      const frame = frameOf(clip);
      if (Math.abs(frame - this.#wanted(clip)) > DRIFT) this.#place(clip);
      else if (frame !== clip.shown) this.onFrame(clip);
      clip.shown = frame;
    }
  }

  #mark(frame) {
    this.slider.value = frame;
    this.counter.textContent = `${this.slider.value} / ${this.slider.max}`;
  }

  #wanted(clip) {
    return Math.round((this.slider.valueAsNumber * (clip.frames - 1)) / Math.max(this.lead.frames - 1, 1));
  }

  #place(clip) {
    clip.video.currentTime = (this.#wanted(clip) + 0.5) / clip.fps;
  }
}
