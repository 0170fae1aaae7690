"""What MoDEX's scores cost: python -m benchmarks.evidential.speed

Times are CPU time on one thread, which other work on the machine disturbs least.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

import demur
from benchmarks.checkpoints import print_table
from benchmarks.evidential.backbones import resnet18
from benchmarks.evidential.contenders import EXTENDED, PAPERS, SOFTMAX
from benchmarks.evidential.scoring import own_answers
from benchmarks.evidential.tasks import Rows
from demur.evidential import FlexibleDirichlet, MoDEXHead
from demur.evidential.explain import explain

BATCH = 64


def scores(make: Callable[..., FlexibleDirichlet], *inputs: Tensor) -> tuple[Tensor, ...]:
    opinion = make(*inputs)
    return opinion.mean, opinion.aleatoric, opinion.epistemic_inter, opinion.epistemic_intra


def milliseconds(work: Callable[[], object], seconds: float = 0.2) -> float:
    """The best of three rounds, each long enough for a coarse clock."""
    work()
    rounds = []
    for _ in range(3):
        start, calls = time.process_time(), 0
        while (elapsed := time.process_time() - start) < seconds:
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


def each_method(rows: int, classes: int, timed: Callable[[Callable[[], object]], float]) -> None:
    print(f"From 384 features to a decision and both scores, for {classes} classes\n")
    features, label = torch.randn(rows, 384), torch.arange(rows) % classes
    batches = [Rows(torch.randn(size, 384).numpy(), label[:size].numpy()) for size in (1, BATCH)]
    table = []
    for contender in SOFTMAX, *PAPERS:
        network = contender.network(contender.shape(384, classes, hidden=256), {}).eval()
        with torch.no_grad():
            network.head.finish(network.inner(features), label)
        taken = (timed(partial(own_answers, network, batch)) for batch in batches)
        table.append((contender.name, *(f"{each:.2f}" for each in taken)))
    head = demur.train(feature=features.numpy(), label=label.numpy(), epochs=1, device="cpu")
    taken = (timed(partial(explain, head, batch.matrices)) for batch in batches)
    table.append((EXTENDED.name, *(f"{each:.2f}" for each in taken)))
    taken = (timed(partial(head.explain, feature=batch.inputs)) for batch in batches)
    table.append(("The same through head.explain", *(f"{each:.2f}" for each in taken)))
    print_table(("Head", "One row, ms", f"{BATCH} rows, ms"), table)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few rows, to check that it runs")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if parser.parse_args(arguments).tiny:
        each_method(200, 3, partial(milliseconds, seconds=0.002))
        return
    with torch.inference_mode():
        growth_with_classes()
        share_of_a_network()
    each_method(12_000, 100, milliseconds)


if __name__ == "__main__":
    main()
