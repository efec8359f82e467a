"""Tune a scikit-learn classifier. `train` is a generator, so that poor trials are pruned."""

from ray import tune
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

from sweeps import Sweep


def train(config, seed, checkpoint):
    images, labels = load_digits(return_X_y=True)
    x, test_x, y, test_y = train_test_split(images / 16, labels, random_state=seed)
    model = SGDClassifier(alpha=config["alpha"], penalty=config["penalty"], random_state=seed)
    model, start_epoch = checkpoint or (model, 0)
    for epoch in range(start_epoch, config["epochs"]):
        model.partial_fit(x, y, classes=range(10))
        yield {"accuracy": model.score(test_x, test_y), "checkpoint": (model, epoch + 1)}


Sweep(
    name="digits",
    trainable=train,
    space={"alpha": tune.loguniform(1e-6, 10), "penalty": tune.choice(["l2", "l1"])},
    defaults={"alpha": 1e-4, "penalty": "l2", "epochs": 20},
    starting_points=[{"alpha": 1e-3}],
    steps="epochs",
    maximize="accuracy",
    trials=32,
).main()
