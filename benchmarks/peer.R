# Usage: Rscript peer.R data.csv 'expression in d and L' level
# Prints the median seconds of warm runs, and then the resulting matrix.
suppressMessages({ library(MASS); library(survival) })
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
L <- as.numeric(arguments[3])

# Profile limits of each coefficient in `terms`, where fit(X, o) fits the columns X with the offset o.
# The root finder works on the signed root of the deviance from a Wald bracket, which is about the fewest refits.
refit_limits <- function(terms, fit) {
  X <- model.matrix(terms, d)[, -1]
  full <- fit(X, numeric(nrow(X)))
  top <- as.numeric(logLik(full))
  z <- sqrt(qchisq(L, 1))
  t(sapply(seq_len(ncol(X)), function(j) {
    name <- paste0("X", colnames(X)[j])
    estimate <- coef(full)[[name]]
    se <- sqrt(vcov(full)[name, name])
    sapply(c(-1, 1), function(side) {
      miss <- function(w) sqrt(2 * (top - as.numeric(logLik(fit(X[, -j], (estimate + side * w * se) * X[, j]))))) - z
      estimate + side * se * uniroot(miss, z * c(0.9, 1.1), extendInt = "upX", tol = 1e-5)$root
    })
  }))
}

call <- parse(text = arguments[2])
run <- function() suppressMessages(eval(call, globalenv()))
answer <- run()
times <- c()
while (sum(times) < 2) {
  start <- Sys.time()
  run()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(median(times), "\n")
write.table(format(answer, digits = 15), quote = FALSE, row.names = FALSE, col.names = FALSE)
