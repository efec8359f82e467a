"""The samplers' only use of Optuna's private API. A test checks that each target exists."""

from optuna.samplers import GPSampler

# Half of Optuna's candidates and local searches, ten times its tolerance, and a quarter of its
# quasi-Monte Carlo samples.
GP_ACQUISITION_SETTINGS = {
    "_n_preliminary_samples": 1024,
    "_n_local_search": 5,
    "_tol": 1e-3,
    "_n_qmc_samples_qei": 32,
    "_n_qmc_samples_ehvi": 32,
}


def reduce_acquisition_budget(sampler: GPSampler) -> None:
    """Make `sampler` maximize its acquisition function with fewer evaluations.

    Workers are idle while the driver samples, and a population needs many good points more than
    the exact maximum. On a 4-dimensional quadratic, with 32 trials in populations of 4, this
    evaluates 21,000 points instead of 42,000. GPSampler has no public argument for the settings.
    """
    for name, value in GP_ACQUISITION_SETTINGS.items():
        setattr(sampler, name, value)
