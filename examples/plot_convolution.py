"""
A convolutional network, and what it looks for
==============================================

Digits are pasted at random places on a larger canvas. A dense network has to learn each of them at each place,
while a convolutional one uses the same filters everywhere.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdeep import ConvNetClassifier, DeepMLPClassifier, plot

digits = load_digits()
images = np.zeros((len(digits.images), 16, 16))
corners = np.random.default_rng(0).integers(9, size=(len(images), 2))
for canvas, digit, (top, left) in zip(images, digits.images, corners, strict=True):
    canvas[top : top + 8, left : left + 8] = digit
X_train, X_test, y_train, y_test = train_test_split(images.reshape(len(images), -1), digits.target, random_state=0)

# %%
# The images are flattened, so both models take the same data. ``shift`` moves each training image a little.
convolutional = ConvNetClassifier(image_shape=(16, 16), n_filters=(16, 32, 64), shift=1, random_state=0)
for model in DeepMLPClassifier(n_members=1, random_state=0), convolutional:
    print(f"{type(model).__name__}: {model.fit(X_train, y_train).score(X_test, y_test):.3f}")

# %%
# Each row shows the test images that most activate one filter of the second layer, and the strokes responsible.
plot.deconvolution(convolutional, X_test, layer=2, n_filters=6, n_images=5)
plt.show()
