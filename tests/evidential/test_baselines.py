import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.testing import assert_close

from demur.core.errors import DemurError
from demur.evidential.losses import modex_loss
from demur.evidential.methods import METHODS, make_head

FEATURES, CLASSES = 5, 3
SCORES = ("mean", "log_mean", "aleatoric", "epistemic", "log_evidence")
EVERY_METHOD = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def blobs(rows=90, dtype=torch.float64):
    labels = torch.arange(rows) % CLASSES
    return (torch.randn(rows, FEATURES) + 4 * torch.eye(FEATURES)[labels]).to(dtype), labels


def head_for(method, **settings):
    return make_head(method, FEATURES, CLASSES, **settings).double().requires_grad_(False)


def divergence(alpha, prior):
    """KL from a symmetric Dirichlet, as cross-entropy less SciPy's entropy."""
    expected_logs = special.digamma(alpha) - special.digamma(alpha.sum())
    log_height = special.gammaln(CLASSES * prior) - CLASSES * special.gammaln(prior)
    return -log_height - (prior - 1) * expected_logs.sum() - stats.dirichlet(alpha).entropy()


def dirichlet_loss(method, logits, label, epoch):
    prior = 0.1 if method in ("r-edl", "re-edl") else 1
    alpha = np.exp(logits) + 1e-6 if method == "daedl" else np.logaddexp(0, logits) + prior
    truth, dirichlet = np.eye(CLASSES)[label], stats.dirichlet(alpha)
    squares, variance = (truth - dirichlet.mean()) ** 2, dirichlet.var()
    penalty, ramp = divergence(np.where(truth, prior, alpha), prior), min(1, epoch / 10)
    trigamma = special.polygamma(1, alpha)
    log_determinant = np.linalg.slogdet(np.diag(trigamma) - special.polygamma(1, alpha.sum()))[1]
    return {
        "edl": squares.sum() + variance.sum() + ramp * penalty,
        "i-edl": (squares + variance) @ trigamma - 0.005 * log_determinant + ramp * penalty,
        "r-edl": squares.sum() + ramp * penalty,
        "re-edl": squares.sum(),
        "daedl": squares.sum() + variance.sum() + 0.05 * penalty,
    }[method]


@pytest.mark.parametrize("epoch", [0, 4, 30])
@pytest.mark.parametrize("method", ["edl", "i-edl", "r-edl", "re-edl", "daedl"])
def test_dirichlet_losses_agree_with_scipy(method, epoch):
    head, (features, labels) = head_for(method), blobs(6)
    rows = zip(head.logits(features).numpy(), labels.numpy(), strict=True)
    expected = np.mean([dirichlet_loss(method, *row, epoch) for row in rows])
    assert head.loss(head(features), labels, epoch).item() == pytest.approx(expected, rel=1e-9)


def test_the_kl_weight_can_be_cut_and_held_constant():
    head, (features, labels) = head_for("edl", kl_weight=0.4, anneal_epochs=0), blobs(1)
    expected = dirichlet_loss("edl", head.logits(features)[0].numpy(), 0, epoch=4)
    assert head.loss(head(features), labels, 0).item() == pytest.approx(expected)


def test_dirichlet_scores_are_top_probability_and_vacuity():
    head, (features, _) = head_for("re-edl", prior=0.8), blobs(6)
    alpha = np.logaddexp(0, head.logits(features).numpy()) + 0.8
    opinion, strength = head(features), alpha.sum(1)
    np.testing.assert_allclose(opinion.aleatoric, 1 - alpha.max(1) / strength)
    np.testing.assert_allclose(opinion.epistemic, 0.8 * CLASSES / strength)
    np.testing.assert_allclose(opinion.log_evidence, np.log(strength))


def test_softmax_agrees_with_scipy():
    head, (features, labels) = head_for("softmax"), blobs(6)
    logits, opinion = head.logits(features).numpy(), head(features)
    expected = -special.log_softmax(logits, 1)[range(6), labels].mean()
    assert head.loss(opinion, labels).item() == pytest.approx(expected)
    np.testing.assert_allclose(opinion.epistemic, -special.logsumexp(logits, 1))


def test_f_edl_agrees_with_scipy():
    head, (features, labels) = head_for("f-edl"), blobs(1)
    u, g, t = (network(features)[0].numpy() for network in (head.alpha, head.omega, head.tau))
    omega, truth = special.softmax(g), np.eye(CLASSES)[0]
    experts = [stats.dirichlet(np.exp(u) + np.logaddexp(0, t) * one) for one in np.eye(CLASSES)]
    mean = omega @ [expert.mean() for expert in experts]
    variance = (omega @ [expert.var() + expert.mean() ** 2 for expert in experts] - mean**2).sum()
    expected = ((truth - mean) ** 2).sum() + variance + ((truth - omega) ** 2).sum()
    opinion = head(features)
    assert head.loss(opinion, labels).item() == pytest.approx(expected)
    assert opinion.aleatoric.item() == pytest.approx(1 - mean @ mean - variance)


def test_dropout_averages_its_kept_masks_and_trains_on_fresh_ones():
    head, (features, labels) = head_for("mc-dropout", passes=20).eval(), blobs(6)
    weight, bias = (parameter.numpy() for parameter in head.parameters())
    passes = special.softmax((features * head.masks[:, None]).numpy() @ weight.T + bias, -1)
    mean, opinion = passes.mean(0), head(features)
    information = stats.entropy(mean, axis=-1) - stats.entropy(passes, axis=-1).mean(0)
    np.testing.assert_allclose(opinion.mean, mean)
    np.testing.assert_allclose(opinion.epistemic, information)
    assert information.min() > 1e-3
    assert head.loss(opinion, labels).item() == pytest.approx(
        -np.log(mean[range(6), labels]).mean()
    )
    assert not head.train()(features).mean.equal(head(features).mean)


def test_daedl_scales_its_logits_by_scipys_densities():
    head, (features, labels), (new, _) = head_for("daedl").eval(), blobs(), blobs(12)
    new[0] += 100
    head.finish(features, labels)
    members = [features[labels == label].numpy() for label in range(CLASSES)]
    gaussians = [stats.multivariate_normal(rows.mean(0), np.cov(rows.T)) for rows in members]
    seen, unseen = (special.logsumexp([g.logpdf(x) for g in gaussians], 0) for x in (features, new))
    scale = np.clip((unseen - seen.min()) / np.ptp(seen), 1e-3, 1)
    expected = head.logits(new).numpy() * scale[:, None]
    np.testing.assert_allclose(head(new).log_alpha, expected, atol=1e-5)


def test_daedl_keeps_its_decisions_with_too_few_rows_and_an_absent_class():
    head, (features, _) = head_for("daedl").eval(), blobs()
    head.finish(features[:4], torch.tensor([0, 0, 0, 1]))
    assert head(features).mean.argmax(-1).equal(head.logits(features).argmax(-1))


@pytest.mark.parametrize(("published", "fit"), [(False, "log"), (True, "squared")])
def test_modex_as_published_and_as_extended(published, fit):
    head, (features, labels) = head_for("modex", published=published), blobs(6)
    opinion = head(features)
    assert_close(head.loss(opinion, labels), modex_loss(opinion, labels, fit=fit, kl="reverse"))
    assert any("parametrizations" in name for name in head.state_dict()) == published


@EVERY_METHOD
@pytest.mark.parametrize("published", [False, True])
def test_learns_in_bfloat16_and_survives_a_round_trip(method, published):
    head = make_head(method, FEATURES, CLASSES, published=published)
    features, labels = blobs(dtype=torch.float32)
    optimiser = torch.optim.Adam(head.parameters(), 0.05)
    for epoch in range(30):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = head.loss(head(features), labels, epoch)
        assert loss.dtype == torch.float32
        assert loss.isfinite()
        loss.backward()
        optimiser.step()
    head.finish(features, labels)
    opinion = head.eval()(features)
    assert (opinion.mean.argmax(-1) == labels).float().mean() > 0.9
    assert_close(opinion.mean.sum(-1), torch.ones(90))
    assert opinion.aleatoric.shape == opinion.epistemic.shape == opinion.log_evidence.shape == (90,)

    restored = make_head(method, FEATURES, CLASSES, published=published).eval()
    restored.load_state_dict(head.state_dict())
    again, alone = restored(features), restored(features[7:8])
    for name in SCORES:
        assert getattr(again, name).equal(getattr(opinion, name)), name
        assert_close(getattr(alone, name), getattr(opinion, name)[7:8], rtol=1e-4, atol=1e-5)


@EVERY_METHOD
def test_large_logits_give_finite_scores_and_gradients(method):
    head = make_head(method, FEATURES, CLASSES)
    features, labels = blobs(dtype=torch.float32)
    opinion = head(25 * features)
    head.loss(opinion, labels, 10).backward()
    assert all(getattr(opinion, name).isfinite().all() for name in SCORES)
    assert (opinion.aleatoric >= 0).all()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: head_for("ensemble"), "modex, softmax"),
        (lambda: head_for("softmax", kl_weight=1), "softmax has no setting kl_weight"),
        (lambda: head_for("modex", spectral=True), "none, alpha, all"),
        (lambda: head_for("edl", prior=0), "positive concentration"),
        (lambda: head_for("mc-dropout", rate=1), "between 0 and 1"),
        (lambda: make_head("modex", FEATURES, 1), "classes is 1"),
        (lambda: head_for("modex")(torch.zeros(2, 9)), "made for 5"),
    ],
)
def test_bad_arguments_are_refused(attempt, message):
    with pytest.raises(DemurError, match=message):
        attempt()
