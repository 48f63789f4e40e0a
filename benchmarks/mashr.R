# Runs one mashr job on the arrays in a directory, and writes its run time and result there.
# Usage: Rscript mashr.R JOB DIRECTORY CONDITION_COUNT
suppressMessages(library(mashr))
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
condition_count <- as.integer(arguments[3])
get_path <- function(name) file.path(arguments[2], name)
read_numbers <- function(name) readBin(get_path(name), "double", file.size(get_path(name)) / 8)
read_matrix <- function(name) matrix(read_numbers(name), ncol = condition_count, byrow = TRUE)
read_matrices <- function(name) {
  values <- matrix(read_numbers(name), nrow = condition_count^2)
  lapply(seq_len(ncol(values)), function(k) matrix(values[, k], condition_count))
}
write_numbers <- function(name, values) writeBin(as.vector(values), get_path(name))

Bhat <- read_matrix("Z")
Shat <- if (file.exists(get_path("Shat"))) read_matrix("Shat") else NULL
if (is.null(Shat)) Shat <- ifelse(is.na(Bhat), NA, 1)
Shat[is.na(Bhat)] <- NA
Bhat[is.na(Bhat)] <- NA  # mashr takes NA, but not NaN
V <- if (file.exists(get_path("V"))) read_matrix("V") else diag(condition_count)
df <- if (file.exists(get_path("df"))) read_numbers("df") else Inf
data <- mash_set_data(Bhat, Shat, V = V, df = df)

build_model <- function() {
  g <- list(pi = read_numbers("pi"), Ulist = read_matrices("Ulist"), grid = 1, usepointmass = FALSE)
  structure(list(fitted_g = g, alpha = 0), class = "mash")
}
draw_posterior <- function(model) {
  mash_compute_posterior_matrices(model, data, algorithm.version = "R", posterior_samples = 100)
}
fit_lfsr <- function(data) t(get_lfsr(mash(data, cov_canonical(data), verbose = FALSE)))

start_time <- Sys.time()
if (job == "em") {
  result <- mash_estimate_corr_em(data, cov_canonical(data), details = TRUE)$V
} else if (job == "simple") {
  result <- estimate_null_correlation_simple(data)
} else if (job == "shrink") {
  result <- t(mash_compute_posterior_matrices(build_model(), data)$lfsr)
} else if (job == "combinations") {
  result <- t(mash_compute_posterior_matrices(build_model(), data, A = read_matrix("A"))$lfsr)
} else if (job == "covariance") {
  posterior <- mash_compute_posterior_matrices(build_model(), data, output_posterior_cov = TRUE)
  result <- posterior$PosteriorCov
} else if (job == "draws") {
  model <- build_model()
  model$result <- draw_posterior(model)
  result <- get_pairwise_sharing_from_samples(model)
} else if (job == "baseline") {
  result <- fit_lfsr(mash_update_data(data, ref = 1))
} else if (job == "mean") {
  result <- fit_lfsr(mash_update_data(data, ref = "mean"))
} else if (job == "pval") {
  result <- fit_lfsr(mash_set_data(Bhat, pval = read_matrix("pval"), V = V))
} else if (job == "workflow") {
  # As in mashr's vignettes: the simple V, and patterns from rows significant in one condition.
  data <- mash_update_data(data, V = estimate_null_correlation_simple(data))
  strong <- get_significant_results(mash_1by1(data), 0.05)
  patterns <- cov_canonical(data)
  if (length(strong) > 2 * condition_count) {
    patterns <- c(patterns, cov_ed(data, cov_pca(data, min(5, condition_count), strong), strong))
  }
  model <- mash(data, patterns, verbose = FALSE)
  result <- c(t(get_pm(model)), t(get_lfsr(model)))
} else if (job == "ed") {
  result <- unlist(cov_ed(data, cov_pca(data, 3)))
}
write_numbers("seconds", as.numeric(Sys.time() - start_time, units = "secs"))
write_numbers("result", result)
