# Usage: Rscript singular.R designs.csv level
# Overwrites the file with a row for each design: lme4's log-likelihood, and what became of its profile intervals.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
designs <- read.csv(arguments[1])

results <- lapply(split(designs, designs$seed), function(d) {
  start <- Sys.time()
  has_warned <- FALSE
  fit <- suppressWarnings(suppressMessages(lmer(as.formula(d$formula[1]), d, REML = FALSE)))
  limits <- try(silent = TRUE, withCallingHandlers(
    confint(fit, level = as.numeric(arguments[2]), quiet = TRUE),
    warning = function(w) {
      has_warned <<- TRUE
      invokeRestart("muffleWarning")
    }
  ))
  outcome <- if (inherits(limits, "try-error")) "an error" else if (anyNA(limits)) "a limit missing" else
    if (has_warned) "every limit, with warnings" else "every limit"
  data.frame(seed = d$seed[1], loglik = format(as.numeric(logLik(fit)), digits = 15), outcome = outcome,
             seconds = as.numeric(Sys.time() - start, units = "secs"))
})
write.csv(do.call(rbind, results), arguments[1], row.names = FALSE)
