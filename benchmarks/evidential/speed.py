"""What MoDEX's scores cost: python -m benchmarks.evidential.speed

Times are CPU time on one thread, which other work on the machine disturbs least.
"""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from benchmarks.checkpoints import print_table
from demur.evidential import FlexibleDirichlet, MoDEXHead

BATCH = 64


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3, 1)
        )
        self.skip = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        return torch.relu(self.body(images) + self.skip(images))


def convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def resnet18() -> nn.Module:
    """As used on CIFAR, with a 3 × 3 stem and no early pooling. It gives 512 features."""
    widths = (64, 64, 128, 128, 256, 256, 512, 512)
    blocks = map(Residual, (64, *widths), widths)
    return nn.Sequential(
        convolution(3, 64, 3, 1), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )


def scores(make: Callable[..., FlexibleDirichlet], *inputs: Tensor) -> tuple[Tensor, ...]:
    opinion = make(*inputs)
    return opinion.mean, opinion.aleatoric, opinion.epistemic_inter, opinion.epistemic_intra


def milliseconds(work: Callable[[], object]) -> float:
    """The best of three rounds, each long enough for a coarse clock."""
    work()
    rounds = []
    for _ in range(3):
        start, calls = time.process_time(), 0
        while (elapsed := time.process_time() - start) < 0.2:
            work()
            calls += 1
        rounds.append(1000 * elapsed / calls)
    return min(rounds)


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that tensors held at once, as of the end of each operation."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        work()
    held = peak = 0
    for event in sorted(trace.events(), key=lambda event: event.time_range.start):
        held += event.self_cpu_memory_usage
        peak = max(peak, held)
    return peak


def growth_with_classes() -> None:
    print(f"The mean, aleatoric, inter and intra scores from float32 logits, batch {BATCH}\n")
    rows = []
    for classes in 10, 100, 1000, 10_000:
        work = partial(scores, FlexibleDirichlet.from_logits, *3 * torch.randn(3, BATCH, classes))
        taken, peak, cells = milliseconds(work), peak_bytes(work), BATCH * classes
        each = f"{1e6 * taken / cells:.0f}", f"{peak / cells:.0f}"
        rows.append((f"{classes:,}", f"{taken:.2f}", f"{peak / 1e6:.2f}", *each))
    print_table(
        ("Classes", "ms", "Peak MB", "ns per row and class", "Bytes per row and class"), rows
    )


def share_of_a_network() -> None:
    print("The head and those scores against ResNet-18, for 32 × 32 images and 100 classes\n")
    backbone, head = resnet18().eval(), MoDEXHead(512, 100).eval()
    rows = []
    for batch in 1, BATCH:
        images = torch.randn(batch, 3, 32, 32)
        whole = milliseconds(partial(backbone, images))
        extra = milliseconds(partial(scores, head, backbone(images)))
        rows.append((batch, f"{whole:.1f}", f"{extra:.2f}", f"{extra / whole:.2%}"))
    print_table(("Batch", "ResNet-18 ms", "Head and scores ms", "Share"), rows)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with torch.inference_mode():
        growth_with_classes()
        share_of_a_network()


if __name__ == "__main__":
    main()
