# Usage: Rscript peer.R data.csv 'expression in d and L' level
# Prints the median seconds of warm runs, and then the resulting matrix.
suppressMessages({ library(MASS); library(survival) })
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
L <- as.numeric(arguments[3])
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
