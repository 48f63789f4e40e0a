# Writes the files in this folder: Rscript make.R, in a UTF-8 locale.
z <- matrix(c(0.1, -0.2, NA, 1.5, 2.5, -3), 3,
            dimnames = list(c("007", "é", "g3"), c("liver", "côlon")))
saveRDS(z, "matrix.rds")
saveRDS(unname(z), "bare.rds")
saveRDS(data.frame(snp = factor(c("rs9", "rs1", "rs5")), pos = c(1e5, 2e10, 3), liver = z[, 1],
                   lung = c(1L, NA, -3L), row.names = NULL), "frame.rds", compress = "xz")
saveRDS(list(a = diag(2), a = matrix(c(1, 2, 3, 4), 2), matrix(5:8, 2)), "list.rds", version = 2)
saveRDS(array(1:8, c(2, 2, 2), list(NULL, NULL, c("p", "q"))), "array.rds")
saveRDS(list(V = diag(2), note = "text"), "mixed.rds")
