# Writes mashr_effects.json: mashr's answers for contrasts, combinations, covariances and p-values.
# Run it in this folder: Rscript mashr_effects.R
library(mashr)
set.seed(2)
n <- 60
V <- matrix(c(1, .3, 0, -.2, .3, 1, .1, 0, 0, .1, 1, .4, -.2, 0, .4, 1), 4)
B <- 3 * rnorm(n) * rbind(0, c(1, 0, 0, 0), 1, c(1, -0.5, 2, 0))[rep(1:4, length.out = n), ]
Shat <- round(matrix(runif(4 * n, 0.4, 1.6), n), 2)
Bhat <- round(B + Shat * (matrix(rnorm(4 * n), n) %*% chol(V)), 3)
dimnames(Bhat) <- list(NULL, c("a", "b", "c", "d"))
pval <- signif(2 * pnorm(-abs(Bhat / Shat)), 6)
pval[2, 1] <- 1e-300
A <- rbind(c(1, -1, 0, 0), c(0.5, 0.5, -1, 0), c(0, 0, 1, 1))
shown <- 1:12

answers <- function(data, A = NULL) {
  m <- mash(data, cov_canonical(data), grid = c(1, 2, 4, 16), algorithm.version = "R",
            verbose = FALSE, control = list(convtol.sqp = 1e-12, eps = 1e-14, tol.svd = 0))
  found <- mash_compute_posterior_matrices(m, data, A = A, output_posterior_cov = TRUE,
                                           algorithm.version = "R")
  list(pi = unname(m$fitted_g$pi), loglik = get_loglik(m), names = colnames(found$lfsr),
       mean = found$PosteriorMean[shown, ], sd = found$PosteriorSD[shown, ],
       lfsr = found$lfsr[shown, ], lfdr = found$lfdr[shown, ],
       covariance = aperm(found$PosteriorCov[, , shown], c(3, 1, 2)),
       ranked = unname(get_significant_results(m, conditions = 1:2)) - 1,
       counts = unname(get_n_significant_conditions(m)))
}

data <- mash_set_data(Bhat, Shat, V = V)
m <- mash(data, cov_canonical(data), algorithm.version = "R", posterior_samples = 4, verbose = FALSE)
m$result$PosteriorSamples <- round(get_samples(m), 2)
jsonlite::write_json(list(
  version = as.character(packageVersion("mashr")),
  Bhat = Bhat, Shat = Shat, V = V, pval = pval, A = A,
  cases = list(plain = answers(data),
               combined = answers(data, A),
               combined_alpha1 = answers(mash_set_data(Bhat, Shat, V = V, alpha = 1), A),
               pval = answers(mash_set_data(Bhat, pval = pval, V = V)),
               baseline = answers(mash_update_data(mash_set_data(Bhat, Shat), ref = 2)),
               baseline_V = answers(mash_update_data(data, ref = 2)),
               mean = answers(mash_update_data(data, ref = "mean"))),
  sampled = list(draws = aperm(get_samples(m), c(3, 1, 2)), lfsr = get_lfsr(m), mean = get_pm(m),
                 sharing = get_pairwise_sharing_from_samples(m),
                 unsigned = get_pairwise_sharing(m, FUN = abs))
), "mashr_effects.json", digits = I(10), auto_unbox = TRUE)
