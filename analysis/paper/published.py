"""The numbers that the BGWM paper prints, each a mean and standard deviation over 3 seeds."""

DOMAINS = "linear", "pendulum", "grid"
TARGETS = "pendulum", "grid"
MAIN_METHODS = "bgwm", "reconstruction", "forward_only"
ALL_METHODS = *MAIN_METHODS, "forward_kl", "bgwm_no_kl"
ENCODERS = *MAIN_METHODS, "untrained"

# Metric -> method -> a cell for each domain or target, as printed.
Cells = dict[str, dict[str, tuple[str, ...]]]

TABLES_1_TO_3: Cells = {
    "abstraction_ratio": {
        "bgwm": ("1.958 ± 0.105", "1.734 ± 0.300", "0.807 ± 0.097"),
        "reconstruction": ("1.349 ± 0.057", "1.950 ± 0.130", "1.871 ± 0.059"),
        "forward_only": ("1.329 ± 0.127", "1.242 ± 0.110", "0.883 ± 0.055"),
    },
    "r2_relevant": {
        "bgwm": ("0.220 ± 0.045", "0.634 ± 0.021", "0.629 ± 0.016"),
        "reconstruction": ("0.742 ± 0.001", "0.892 ± 0.015", "0.927 ± 0.020"),
        "forward_only": ("0.287 ± 0.080", "0.719 ± 0.061", "0.773 ± 0.027"),
    },
    "r2_irrelevant": {
        "bgwm": ("0.649 ± 0.066", "0.491 ± 0.024", "0.438 ± 0.013"),
        "reconstruction": ("0.936 ± 0.011", "0.847 ± 0.025", "0.830 ± 0.038"),
        "forward_only": ("0.763 ± 0.061", "0.473 ± 0.050", "0.435 ± 0.040"),
    },
    "effective_rank": {
        "bgwm": ("4.20 ± 0.36", "4.42 ± 0.32", "3.75 ± 0.19"),
        "reconstruction": ("7.30 ± 0.14", "7.19 ± 0.11", "7.35 ± 0.06"),
        "forward_only": ("6.84 ± 0.12", "7.01 ± 0.25", "6.42 ± 0.26"),
    },
}
TABLE_4: Cells = {
    "transfer_initial_error": {
        "bgwm": ("1.579", "1.471"),
        "reconstruction": ("5.312", "6.845"),
        "forward_only": ("0.269", "0.220"),
        "untrained": ("0.304", "0.103"),
    },
    "transfer_final_error": {
        "bgwm": ("0.395", "0.291"),
        "reconstruction": ("2.486", "3.418"),
        "forward_only": ("0.029", "0.033"),
        "untrained": ("0.048", "0.043"),
    },
    "transfer_ratio": {
        "bgwm": ("4.00", "5.05"),
        "reconstruction": ("2.14", "2.00"),
        "forward_only": ("9.36", "6.62"),
        "untrained": ("6.38", "2.37"),
    },
}
# The paper ran its three main methods a second time for this table.
TABLE_5: Cells = {
    "abstraction_ratio": {
        "bgwm": ("2.010 ± 0.048", "1.390 ± 0.145", "0.912 ± 0.022"),
        "reconstruction": ("1.430 ± 0.067", "1.931 ± 0.186", "1.893 ± 0.088"),
        "forward_only": ("1.301 ± 0.144", "1.343 ± 0.154", "0.871 ± 0.074"),
        "forward_kl": ("1.300 ± 0.079", "1.246 ± 0.148", "0.900 ± 0.046"),
        "bgwm_no_kl": ("4.342 ± 0.177", "2.443 ± 0.294", "0.707 ± 0.010"),
    },
    "r2_relevant": {
        "bgwm": ("0.291", "0.651", "0.677"),
        "reconstruction": ("0.740", "0.902", "0.936"),
        "forward_only": ("0.301", "0.631", "0.760"),
        "forward_kl": ("0.305", "0.710", "0.742"),
        "bgwm_no_kl": ("0.194", "0.642", "0.564"),
    },
}
# From the text about Figure 9: metric -> latent size -> mean.
BY_LATENT_SIZE = {"abstraction_ratio": {2: 3.37, 32: 0.79}, "r2_irrelevant": {32: 0.748}}


def parse_mean(cell: str) -> float:
    return float(cell.split()[0])
