"""Runs a model in rknn-toolkit2's simulator. It runs in the toolkit's own Python, beside the build's driver.

Arguments: the number of samples, the number of inputs of each, and the folder for the outputs.
"""

import sys
from importlib import import_module


def main(samples: str, inputs: str, folder: str) -> None:
    driver = import_module("rknn_driver")
    toolkit = driver.built()
    np = import_module("numpy")
    driver.require("init_runtime", toolkit.init_runtime())
    for sample in range(int(samples)):
        feed = [np.load(f"inputs/{sample}-{position}.npy") for position in range(int(inputs))]
        for position, output in enumerate(toolkit.inference(inputs=feed)):
            np.save(f"{folder}/{sample}-{position}.npy", output)


if __name__ == "__main__":
    main(*sys.argv[1:])
