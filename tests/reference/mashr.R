# Writes mashr.json, mashr's answers on a small table. Run it in this folder: Rscript mashr.R
library(mashr)
set.seed(1)
n <- 150
V <- matrix(c(1, 0.4, -0.2, 0.4, 1, 0.1, -0.2, 0.1, 1), 3)
line <- c(1, -0.5, 2)
kind <- rep(1:5, length.out = n)
B <- 3 * rnorm(n) * rbind(0, 0, c(1, 0, 0), 1, line)[kind, ]
noise <- matrix(rnorm(3 * n), n) %*% chol(V)
Shat <- round(matrix(runif(3 * n, 0.4, 1.6), n), 2)
Bhat <- unname(round(B + Shat * noise, 3))
Z <- unname(round(B + noise, 3))

answers <- function(data) {
  m <- mash(data, c(cov_canonical(data), list(line = line %o% line)), verbose = FALSE,
            output_lfdr = TRUE,
            control = list(convtol.sqp = 1e-12, eps = 1e-14, tol.svd = 0))
  shown <- 1:25
  list(grid = m$fitted_g$grid, components = names(m$fitted_g$pi), pi = unname(m$fitted_g$pi),
       loglik = get_loglik(m), mean = get_pm(m)[shown, ], sd = get_psd(m)[shown, ],
       lfsr = get_lfsr(m)[shown, ], lfdr = m$result$lfdr[shown, ],
       log10_bf = get_log10bf(m)[shown], significant = sort(get_significant_results(m)) - 1,
       by_magnitude = get_pairwise_sharing(m), by_sign = get_pairwise_sharing(m, factor = 0))
}

em <- function(data) {
  m <- mash_estimate_corr_em(data, cov_canonical(data))$mash.model
  list(objective = get_loglik(m) + 9 * log(unname(m$fitted_g$pi[1])))
}

z <- mash_set_data(Z, V = V)
strong <- which(apply(abs(Z), 1, max) > 3)
pca <- cov_pca(z, 2, strong)
start <- list(full = diag(3) + 1, line = line %o% line)
jsonlite::write_json(list(
  version = as.character(packageVersion("mashr")),
  Z = Z, Bhat = Bhat, Shat = Shat, V = V, line = line, strong = strong - 1,
  canonical = cov_canonical(z),
  fixed = list(z = answers(z),
               alpha0 = answers(mash_set_data(Bhat, Shat, V = V)),
               alpha1 = answers(mash_set_data(Bhat, Shat, V = V, alpha = 1)),
               df = answers(mash_set_data(Bhat, Shat, V = V, df = 7))),
  em = list(z = em(mash_set_data(Z)), alpha0 = em(mash_set_data(Bhat, Shat)),
            alpha1 = em(mash_set_data(Bhat, Shat, alpha = 1))),
  pca = pca, ed_start = start,
  ed = cov_ed(z, start, strong, tol = 1e-12),
  ed_independent = cov_ed(mash_set_data(Z), start, strong, tol = 1e-12)
), "mashr.json", digits = I(12), auto_unbox = TRUE)
