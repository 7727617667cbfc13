"""
Associative memories
====================

A Hopfield network stores a few patterns, and recalls them from corrupted copies. A Boltzmann machine learns
a distribution over many, and generates new ones.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skdeep import BoltzmannMachine, HopfieldNetwork, plot

X = (load_digits().data > 7).astype(float)
stored = X[:10]
memory = HopfieldNetwork().fit(stored)

# %%
# One copy has a tenth of its pixels flipped. The other has lost its last three rows, which NaN marks as unknown.
noisy = np.where(np.random.default_rng(0).random(stored.shape) < 0.1, 1 - stored, stored)
cut = np.where(np.arange(64) < 40, stored, np.nan)
lines = {"Stored": stored}
for name, damaged in ("Noisy", noisy), ("Cut", cut):
    lines[name], lines[f"{name}, recalled"] = damaged, (recalled := memory.transform(damaged))
    print(f"{name}: {np.mean(damaged == stored):.1%} of the pixels right, and then {np.mean(recalled == stored):.1%}")

figure, axes = plt.subplots(len(lines), figsize=(8, 4.4), layout="constrained")
for ax, (name, images) in zip(axes, lines.items(), strict=True):
    ax.imshow(np.hstack(list(images.reshape(-1, 8, 8))), cmap=plt.get_cmap("gray_r").with_extremes(bad="lightblue"))
    ax.set(xticks=[], yticks=[])
    ax.set_ylabel(name, rotation=0, ha="right", va="center")

# %%
# Each step of recall lowers the energy.
energies = [memory.energy(stage) for stage in memory.staged_transform(noisy)]
figure, ax = plt.subplots(figsize=(5, 3), layout="constrained")
ax.plot(energies, marker=".")
ax.set(xlabel="Pixels flipped", ylabel="Energy")

# %%
# A Boltzmann machine, fitted to all the digits, generates new ones.
machine = BoltzmannMachine(32, max_iter=100, random_state=0).fit(X)
plot.samples(machine)
plt.show()
