import math

import mpmath
import pytest
import torch
from torch.distributions import Categorical, Dirichlet, MixtureSameFamily
from torch.testing import assert_close

from demur.core.errors import DemurError
from demur.evidential.distribution import FlexibleDirichlet

MOMENTS = ("mean", "variance", "epistemic", "epistemic_inter", "epistemic_intra")
ENTROPIES = (
    "aleatoric",
    "expected_entropy",
    "mutual_information",
    "mutual_information_inter",
    "mutual_information_intra",
)
SIGNED = ("log_mean", "log_evidence", "covariance")
WORKED = {
    "expert_means": [[7 / 12, 1 / 6, 1 / 4], [1 / 9, 5 / 9, 1 / 3], [1 / 8, 1 / 4, 5 / 8]],
    "mean": [151 / 432, 67 / 216, 49 / 144],
    "variance": [841231 / 12130560, 29123 / 606528, 49279 / 1347840],
    "epistemic_inter": 9635 / 93312,
    "epistemic_intra": 51221 / 1010880,
    "epistemic": 933601 / 6065280,
    "covariance": [
        [841231 / 12130560, -49009 / 1213056, -117047 / 4043520],
        [-49009 / 1213056, 29123 / 606528, -3079 / 404352],
        [-117047 / 4043520, -3079 / 404352, 49279 / 1347840],
    ],
    "aleatoric": 1.097329803964,
    "expected_entropy": 1701241 / 1995840,
    "mutual_information": 0.244936325529,
    "mutual_information_inter": 0.155183629284,
    "mutual_information_intra": 0.089752696245,
    "log_evidence": math.log(6),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def worked():
    return FlexibleDirichlet(double([1, 2, 3]), double([1 / 2, 1 / 3, 1 / 6]), double([6, 3, 2]))


def logits(*shape, reach=3.0, dtype=torch.float64):
    return (2 * torch.rand(3, *shape, dtype=dtype) - 1) * reach


@mpmath.workdps(260)
def by_definition(u, g, t):
    """Every advocate's Dirichlet written out in full, with digits enough to outlast e^±160."""
    alpha, weights, tau = ([mpmath.exp(x) for x in row.tolist()] for row in (u, g, t))
    classes = range(len(alpha))
    omega = [weight / sum(weights) for weight in weights]
    experts = [[alpha[j] + tau[k] * (j == k) for j in classes] for k in classes]
    totals = [sum(expert) for expert in experts]
    m = [[x / totals[k] for x in experts[k]] for k in classes]

    def mixed(term):
        return sum(omega[k] * term(k) for k in classes)

    def between(i, j):
        return mixed(lambda k: (m[k][i] - mean[i]) * (m[k][j] - mean[j]))

    def within(i, j):
        return mixed(lambda k: m[k][i] * ((i == j) - m[k][j]) / (totals[k] + 1))

    def entropy(probabilities):
        return -sum(p * mpmath.log(p) for p in probabilities)

    mean = [mixed(lambda k, j=j: m[k][j]) for j in classes]
    of_means = mixed(lambda k: entropy(m[k]))
    with mpmath.workdps(30):
        expected = mixed(
            lambda k: (
                mpmath.digamma(totals[k] + 1)
                - sum(m[k][j] * mpmath.digamma(experts[k][j] + 1) for j in classes)
            )
        )
    return {
        "mean": mean,
        "log_mean": [mpmath.log(p) for p in mean],
        "variance": [between(j, j) + within(j, j) for j in classes],
        "covariance": [between(i, j) + within(i, j) for i in classes for j in classes],
        "epistemic_inter": [sum(between(j, j) for j in classes)],
        "epistemic_intra": [sum(within(j, j) for j in classes)],
        "aleatoric": [entropy(mean)],
        "expected_entropy": [expected],
        "mutual_information_inter": [entropy(mean) - of_means],
        "mutual_information_intra": [of_means - expected],
    }


@pytest.mark.parametrize("name", WORKED)
def test_values_worked_by_hand(name):
    assert_close(getattr(worked(), name), double(WORKED[name]), rtol=0, atol=1e-11)


def test_density_worked_by_hand():
    log_density = worked().log_prob(torch.tensor([0.5, 0.25, 0.25]))
    assert log_density.item() == pytest.approx(math.log(1785 / 512), abs=1e-12)


@pytest.mark.parametrize("reach", [2, 15, 80])
@pytest.mark.parametrize("classes", [2, 5])
def test_float32_agrees_with_260_digits(reach, classes):
    rows = logits(20, classes, reach=reach, dtype=torch.float32)
    opinion = FlexibleDirichlet.from_logits(*rows)
    for row in range(20):
        exact = {
            name: double([float(x) for x in values])
            for name, values in by_definition(*rows[:, row]).items()
        }
        for name, values in exact.items():
            if name == "covariance":
                slack = 1e-30 + 3e-5 * exact["variance"].outer(exact["variance"]).sqrt().flatten()
            elif name in MOMENTS:
                slack = 1e-35 + 3e-5 * values
            else:
                slack = 3e-5
            errors = (getattr(opinion, name)[row].flatten() - values).abs()
            assert (errors <= slack).all(), (name, rows[:, row])


def test_agrees_with_a_mixture_of_dirichlets():
    u, g, t = logits(2, 3, 6)
    opinion = FlexibleDirichlet.from_logits(u, g, t)
    experts = Dirichlet(u.exp().unsqueeze(-2) + t.exp().diag_embed())
    mixture = MixtureSameFamily(Categorical(logits=g), experts)
    points = Dirichlet(torch.ones_like(u)).sample((4,))
    assert (opinion.batch_shape, opinion.event_shape) == (mixture.batch_shape, mixture.event_shape)
    assert_close(opinion.mean, mixture.mean)
    assert_close(opinion.variance, mixture.variance)
    assert_close(opinion.log_prob(points), mixture.log_prob(points))
    assert_close(opinion.experts.concentration, experts.concentration)
    assert_close(opinion.expand((5, 2, 3)).mean, mixture.mean.expand(5, 2, 3, 6))


def test_both_views_give_the_mean():
    opinion = FlexibleDirichlet.from_logits(*logits(8, 5))
    share = opinion.evidence_share.unsqueeze(-1)
    assert_close((opinion.omega.unsqueeze(-1) * opinion.expert_means).sum(-2), opinion.mean)
    assert_close(share * opinion.evidence_mean + (1 - share) * opinion.advocacy_mean, opinion.mean)


def test_unit_pushes_weighted_by_the_evidence_are_one_dirichlet():
    alpha = logits(8, 5)[0].exp()
    plain = Dirichlet(alpha)
    opinion = FlexibleDirichlet(alpha, plain.mean, torch.ones_like(alpha))
    points = plain.sample()
    assert_close(opinion.variance, plain.variance)
    assert_close(opinion.log_prob(points), plain.log_prob(points))
    assert_close(opinion.epistemic_inter, opinion.epistemic / (alpha.sum(-1) + 1))


def test_equal_pushes_are_the_distribution_of_f_edl():
    u, g, t = logits(8, 5)
    alpha, omega, tau = u.exp(), g.softmax(-1), t[:, :1].exp()
    total = alpha.sum(-1, keepdim=True) + tau
    mean = (alpha + tau * omega) / total
    variance = (mean * (1 - mean) + tau**2 * omega * (1 - omega) / total) / (total + 1)
    opinion = FlexibleDirichlet(alpha, omega, tau)
    assert_close(opinion.mean, mean)
    assert_close(opinion.variance, variance)


@pytest.mark.parametrize("log_rho", [0.0, -12.0])
def test_samples_have_the_closed_form_moments(log_rho):
    opinion = worked().scaled(log_rho)
    samples = opinion.sample((100_000,))
    assert_close(samples.mean(0), opinion.mean, rtol=0, atol=5e-3)
    assert_close(samples.T.cov(), opinion.covariance, rtol=0, atol=2e-3)
    entropy = torch.special.entr(samples).sum(-1).mean()
    assert_close(entropy, opinion.expected_entropy, rtol=0, atol=3e-3)


def test_scaling_changes_only_the_doubt_within_advocates():
    opinion, log_rho = FlexibleDirichlet.from_logits(*logits(4, 4)), -double([1, 2, 3, 4])
    scaled = opinion.scaled(log_rho)
    assert_close(scaled.mean, opinion.mean)
    assert_close(scaled.epistemic_inter, opinion.epistemic_inter)
    assert_close(scaled.log_evidence, opinion.log_evidence + log_rho)
    assert (scaled.epistemic_intra > opinion.epistemic_intra).all()


@pytest.mark.parametrize("believed", [0, 2])
def test_one_advocate_alone_is_its_own_dirichlet(believed):
    alpha, omega = double([1, 2, 3]).requires_grad_(), torch.eye(3)[believed].requires_grad_()
    opinion = FlexibleDirichlet(alpha, omega, [4, 4, 4])
    assert opinion.epistemic_inter == 0
    assert_close(opinion.variance, Dirichlet(alpha + 4 * omega).variance)
    gradients = torch.autograd.grad(opinion.epistemic + opinion.aleatoric, (alpha, omega))
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("is_tied", [False, True])
def test_gradients_match_finite_differences(is_tied):
    def everything(rows):
        opinion = FlexibleDirichlet.from_logits(*rows)
        values = [getattr(opinion, name) for name in (*MOMENTS, *ENTROPIES, *SIGNED)]
        values.append(opinion.log_prob(double([0.2, 0.3, 0.5])))
        return torch.cat([x.flatten() for x in values])

    rows = logits(1, 3, reach=5) * (not is_tied)
    assert torch.autograd.gradcheck(everything, rows.requires_grad_())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_extreme_logits_give_nothing_negative_or_infinite(dtype):
    corners = 80.0 * torch.randint(-1, 2, (3, 1000, 4))
    rows = torch.cat([corners, logits(1000, 4, reach=80)], 1).to(dtype).float().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        opinion = FlexibleDirichlet.from_logits(*rows.to(dtype))
        values = {name: getattr(opinion, name) for name in (*MOMENTS, *ENTROPIES, *SIGNED)}
    for name, value in values.items():
        assert value.dtype == torch.float32, name
        assert value.isfinite().all(), name
        assert name in SIGNED or (value >= 0).all(), name
        assert torch.autograd.grad(value.sum(), rows, retain_graph=True)[0].isfinite().all(), name
    assert_close(opinion.sample().sum(-1), torch.ones(2000))


def test_a_look_without_gradients_does_not_cut_later_ones():
    opinion = FlexibleDirichlet.from_logits(*logits(2, 3).requires_grad_())
    with torch.no_grad():
        assert opinion.mean.shape == (2, 3)
    assert opinion.mean.requires_grad


def test_scores_need_no_square_of_the_classes():
    classes = 300_000  # a K × K matrix would take 360 GB
    opinion = FlexibleDirichlet.from_logits(*torch.zeros(3, classes))
    assert opinion.epistemic.item() == pytest.approx(1 / classes, rel=1e-3)
    assert opinion.mutual_information.item() == pytest.approx(1 - mpmath.euler, abs=1e-3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: FlexibleDirichlet([1, 0], [0.5, 0.5], [1, 1]), "alpha must be positive"),
        (lambda: FlexibleDirichlet([1, 1], [0.5, 0.5], [1, math.inf]), "tau must be positive"),
        (lambda: FlexibleDirichlet([1, 1], [0.5, 0.6], [1, 1]), "sum to 1"),
        (lambda: FlexibleDirichlet([1, 1], [1.5, -0.5], [1, 1]), "non-negative"),
        (lambda: FlexibleDirichlet([1, 1, 1], [0.5, 0.5], [1, 1]), r"alpha \(3,\), omega \(2,\)"),
        (lambda: FlexibleDirichlet([1], [1], [1]), "two or more classes"),
        (lambda: worked().scaled(torch.zeros(3)), "batch's shape"),
        (lambda: worked().log_prob(double([1, 0, 0])), "inside the simplex"),
    ],
)
def test_bad_arguments_are_refused(attempt, message):
    with pytest.raises(DemurError, match=message):
        attempt()
