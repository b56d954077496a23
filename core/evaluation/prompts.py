"""Sixty places, written for this project: RoamScene3D's own list is unpublished. Indoors and outdoors take turns."""

_INDOORS = """\
A farmhouse kitchen with a long oak table, copper pans and a cast-iron stove
A small bedroom under a sloping roof, with a patchwork quilt and a round window
A university reading room with green lamps, tall bookcases and a spiral staircase
A bicycle repair shop with wheels on hooks and a cluttered workbench
A hotel lobby with a marble floor, velvet armchairs and a brass luggage trolley
A Victorian greenhouse full of ferns and palms, with an iron bench
A primary school classroom with small desks, paper lanterns and a blackboard
A corner bakery with baskets of bread, a glass counter and two cafe tables
A stone wine cellar with barrels along both walls and a tasting table
A painter's loft with easels, canvases against a brick wall and a skylight
A tatami room with paper screens, a low table and an iron kettle
An empty underground station with tiled pillars and wooden benches
A roadside diner with red booths, chrome stools and a jukebox
A natural history gallery with a whale skeleton above glass cases
A bathroom with a clawfoot tub, blue tiles and a stack of towels on a stool
A recording studio with a drum kit, a grand piano and wooden wall panels
A log cabin living room with a stone fireplace, a leather sofa and a wool rug
A chemistry laboratory with long benches, glassware and a fume cupboard
A toy shop with a rocking horse, a model railway and shelves of wooden animals
A village chapel with whitewashed arches, pews and a stained-glass window
An open-plan office at dusk with standing desks and large potted plants
A pottery workshop with a wheel, a kiln and racks of unglazed bowls
A ship's cabin with a bunk, a chart table and brass portholes
A boxing gym with a ring, hanging bags and tall dusty windows
A covered spice market with sacks, lanterns and striped awnings
A laundrette at night with rows of washing machines and plastic chairs
A palace music room with gilded mirrors, a harp and a crystal chandelier
A garage with a vintage car on ramps, tool chests and stacked tyres
A space station galley with a round table, storage lockers and a view of Earth
An attic with trunks, a dressmaker's dummy and sunlight between the rafters
"""
_OUTDOORS = """\
A fishing harbour at sunrise with moored boats, lobster pots and a stone quay
An alpine meadow with wildflowers, a wooden hut and snowy peaks
A cobbled town square with a fountain, market stalls and a clock tower
A bamboo grove with a stone path and mossy lanterns
A desert camp with canvas tents, carpets and a fire pit among dunes
A snowy forest clearing with a sledge and a stack of firewood
A tropical beach with leaning palms, a hammock and an outrigger canoe
A walled rose garden with a sundial, gravel paths and a pergola
A rainy city alley at night with neon signs and parked scooters
A ruined abbey with ivy on its arches and sheep in the grass
A lakeside jetty in autumn with a rowing boat and a red boathouse
A rooftop terrace with deck chairs, planters and a city skyline
A sandstone canyon with boulders and a shallow stream
A farmyard with a tractor, hay bales and a weathered barn
A playground in a park with swings, a slide and chestnut trees
A hillside vineyard with a stone cottage and cypress trees
A rainforest pool under a waterfall, with fallen logs and giant leaves
A country railway platform with milk churns, a bench and a signal box
A courtyard with orange trees, mosaic tiles and a reflecting pool
A lighthouse on a grassy headland, with a white fence and rocks below
A canal street with narrow brick houses, bicycles and an arched bridge
A savannah waterhole with acacia trees and a termite mound
A mountain temple yard with prayer flags and a bronze incense burner
A fairground at dusk with a carousel, a ticket booth and strings of lights
A black sand shore with basalt columns and stranded blocks of ice
An allotment in summer with raised beds, a wheelbarrow and a tin shed
A disused petrol station beside a prairie road, with a rusty pickup truck
A cherry orchard in blossom with beehives and a wooden ladder
A container port with stacked boxes, a forklift and tall cranes
A research base on Mars with a rover, solar panels and inflatable domes
"""
PROMPTS = [prompt for pair in zip(_INDOORS.splitlines(), _OUTDOORS.splitlines(), strict=True) for prompt in pair]
