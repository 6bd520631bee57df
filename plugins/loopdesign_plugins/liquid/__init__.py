"""From recipes to volumes (recipes), to strokes of a pipette (transfers), to a robot's file (opentrons, tecan)."""
