"""Put a MoDEX head on your own network, and train the two together.

    python examples/own_network.py

Two things differ from an ordinary classifier: `MoDEXHead` replaces the last linear layer, and
`modex_loss` replaces cross-entropy. This needs PyTorch and scikit-learn, whose bundled 8 × 8 digits
it learns in a few seconds on a CPU.
"""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from demur.evidential import FlexibleDirichlet, MoDEXHead, modex_loss

TRAINING_ROWS = 1200


def build() -> nn.Module:
    backbone = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 64),
        nn.ReLU(),
    )
    # For the paper's recipe, wrap the backbone in spectral_normalise and pass spectral="alpha".
    return nn.Sequential(backbone, MoDEXHead(64, 10))


def train(network: nn.Module, images: Tensor, labels: Tensor, epochs: int = 12) -> None:
    optimiser = torch.optim.Adam(network.parameters(), lr=2e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            modex_loss(network(images[batch]), labels[batch]).backward()
            optimiser.step()


def report(opinion: FlexibleDirichlet, labels: Tensor) -> None:
    is_right = opinion.mean.argmax(-1) == labels
    print(f"Accuracy: {is_right.float().mean():.1%}")

    # Read both scores as rankings: the loss does not fix the scale of the epistemic one.
    for name, rows in ("right", is_right), ("wrong", ~is_right):
        aleatoric, epistemic = opinion.aleatoric[rows].mean(), opinion.epistemic[rows].mean()
        print(f"When {name}: aleatoric {aleatoric:.3f}, epistemic {epistemic:.4f}")

    surest = opinion.aleatoric.argsort()[: len(labels) * 9 // 10]
    print(
        f"Accuracy after handing over the least sure tenth: {is_right[surest].float().mean():.1%}"
    )


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)[order]
    labels = torch.tensor(digits.target)[order]

    network = build()
    train(network, images[:TRAINING_ROWS], labels[:TRAINING_ROWS])
    with torch.no_grad():
        report(network.eval()(images[TRAINING_ROWS:]), labels[TRAINING_ROWS:])


if __name__ == "__main__":
    main()
