"""From a file of BOLD series to the blanket of one region, and how far it leaks.

python recordings_to_blankets.py fmri_timeseries.csv LPCC --confounds WM Vent Brain
python recordings_to_blankets.py BOLD_rsfMRI.mat 0 --time columns
"""

import argparse

import nested

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("region")
parser.add_argument("--confounds", nargs="+")
parser.add_argument("--time", choices=["rows", "columns"])
args = parser.parse_args()

table = nested.read_recording(args.file, time=args.time)
model = nested.estimate(table, confounds=args.confounds)
roles = model.in_data(nested.partition(model, f'channels["{args.region}"]'))
print(model, roles, nested.discover(model), sep="\n")
# The blanket was chosen from these same data, which flatters it.
print("leak:", nested.leak(table, roles, confounds=args.confounds).instant)
