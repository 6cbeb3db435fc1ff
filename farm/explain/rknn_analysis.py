"""Runs rknn-toolkit2's accuracy analysis, in the toolkit's own Python and beside the build's driver.

Arguments: the folder for the results, then an .npy file for each of the model's inputs.
"""

import sys
from importlib import import_module

if __name__ == "__main__":
    driver = import_module("rknn_driver")
    status = driver.built().accuracy_analysis(inputs=sys.argv[2:], output_dir=sys.argv[1])
    driver.require("accuracy_analysis", status)
