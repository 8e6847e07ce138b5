# Times R's solvers on a problem that quantiles.py has written to a folder, and prints the seconds.
# Rscript quantreg.R METHOD FOLDER QUANTILE...
suppressMessages(library(quantreg))
arguments <- commandArgs(TRUE)
tau <- as.numeric(arguments[-(1:2)])
read <- function(name) {
  path <- file.path(arguments[2], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
n <- length(y)
replicates <- 200

if (arguments[1] == "sfn") {
  columns <- as.integer(read("indices") + 1)
  p <- max(columns)
  X <- new("matrix.csr", ra = read("data"), ja = columns, ia = as.integer(read("indptr") + 1),
           dimension = c(n, p))
} else {
  X <- matrix(read("X"), n, byrow = TRUE)
}

# Its default work space is often too small, and a larger one than it needs costs time.
control <- sfn.control()
sfn <- function() {
  space <- 4 * length(columns)
  while (inherits(fit <- try(rq.fit.sfn(X, y, tau, control = control), TRUE), "try-error")) {
    control <<- sfn.control(nsubmax = space, tmpmax = space, nnzlmax = space)
    space <- 4 * space
    before <<- Sys.time()
  }
  fit$coefficients
}
# conquer's bandwidth and tolerance suit a y of unit size.
if (arguments[1] == "conquer") y <- y / sd(y)
if (arguments[1] == "pwxy") start <- rq.fit.fnb(X, y, tau)$coefficients

call <- switch(arguments[1],
  sfn = sfn,
  br = function() sapply(tau, function(each) rq.fit.br(X, y, each)$coefficients),
  pfnb = function() rq.fit.pfnb(X, y, tau)$coefficients,
  pwxy = function() boot.rq.pwxy(X, y, tau, start, replicates)$coefficients,
  conquer = function() conquer::conquer(X[, -1], y, tau, ci = "bootstrap", B = replicates)$coeff
)
seconds <- c()
while (sum(seconds) < 0.3) {
  before <- Sys.time()
  found <- suppressWarnings(call())
  seconds <- c(seconds, as.numeric(Sys.time() - before, units = "secs"))
}
writeBin(as.numeric(found), file.path(arguments[2], "found"))
cat(median(seconds))
