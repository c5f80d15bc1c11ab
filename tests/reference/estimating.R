# Writes estimating_r.json. Run it in this folder, with geepack, survey and jsonlite installed.
suppressMessages({ library(geepack); library(survey) })
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")))

gee <- function(data, formula, family, link, cluster, time, keep = "TRUE") {
  d <- read(data)
  d <- d[eval(parse(text = keep), d), , drop = FALSE]
  d <- d[order(d[[cluster]], d[[time]]), ]
  d$.id <- d[[cluster]]
  d$.wave <- d[[time]]
  law <- list(normal = gaussian, bernoulli = binomial, poisson = poisson, gamma = Gamma, quasipoisson = poisson)[[family]]
  lapply(c("independence", "exchangeable", "ar1"), function(working) {
    fit <- suppressWarnings(geeglm(as.formula(formula), do.call(law, list(link)), d, id = .id, waves = .wave,
      corstr = working, control = geese.control(epsilon = 1e-12, maxit = 200)))
    list(data = data, keep = keep, formula = formula, family = family, link = link, cluster = cluster, time = time,
      correlation = working, estimates = unname(coef(fit)), se = sqrt(diag(fit$geese$vbeta)),
      dispersion = unname(fit$geese$gamma), alpha = unname(fit$geese$alpha[1]))
  })
}

# The limits are roots of the scaled deviance, with the coefficient held by an offset.
quasi <- function(data, formula, family, trials = NULL) {
  d <- read(data)
  w <- if (is.null(trials)) rep(1, nrow(d)) else d[[trials]]
  X <- model.matrix(as.formula(formula), d)
  y <- d[[all.vars(as.formula(formula))[1]]] / w
  law <- if (family == "gamma") Gamma("log") else get(family)()
  fit <- function(X, o = NULL) glm.fit(X, y, w, offset = o, family = law, control = list(epsilon = 1e-15, maxit = 200))
  full <- fit(X)
  mu <- full$fitted.values
  phi <- sum(w * (y - mu)^2 / law$variance(mu)) / full$df.residual
  se <- sqrt(phi * diag(solve(crossprod(X * sqrt(w * law$mu.eta(full$linear.predictors)^2 / law$variance(mu))))))
  limits <- t(sapply(seq_len(ncol(X)), function(j) sapply(c(-1, 1), function(side) {
    miss <- function(b) (fit(X[, -j, drop = FALSE], b * X[, j])$deviance - full$deviance) / phi - 2 * log(8)
    uniroot(miss, full$coefficients[j] + side * se[j] * c(1, 3.5), tol = 1e-13)$root
  })))
  list(data = data, formula = formula, family = family, trials = trials, estimates = unname(full$coefficients),
    se = unname(se), dispersion = phi, interval8 = limits)
}

survey <- function(data, y, options, ...) {
  design <- svydesign(..., data = read(data))
  results <- lapply(list(total = svytotal, mean = svymean), function(estimator) {
    found <- estimator(reformulate(y), design)
    list(estimate = unname(coef(found)), se = c(SE(found)), interval = c(confint(found, df = degf(design))))
  })
  c(list(data = data, y = y, options = options), results)
}
joint <- as.matrix(read("election")[-(1:3)])

cases <- list(
  versions = sapply(c("geepack", "survey"), function(p) as.character(packageVersion(p)), simplify = FALSE),
  gee = c(
    gee("ohio", "resp ~ age * smoke", "bernoulli", "logit", "id", "age"),
    gee("ohio", "resp ~ age + smoke", "bernoulli", "probit", "id", "age", "(id + age * 3) %% 7 != 0"),
    gee("dietox", "Weight ~ Time + Cu", "normal", "identity", "Pig", "Time"),
    gee("dietox", "Weight ~ Time + Cu", "gamma", "log", "Pig", "Time", "(Pig + Time * 3) %% 7 != 0"),
    gee("dietox", "Weight ~ Time + Cu", "quasipoisson", "identity", "Pig", "Time"),
    gee("sleepstudy", "Reaction ~ Days", "normal", "log", "Subject", "Days")
  ),
  quasi = list(
    quasi("quine", "days ~ aboriginal + age", "quasipoisson"),
    quasi("cbpp", "incidence ~ period", "quasibinomial", "size"),
    quasi("gasoline", "fraction ~ endpoint", "quasibinomial"),
    quasi("engel", "foodexp ~ log(income)", "gamma")
  ),
  survey = list(
    survey("apisrs", "api00", list(size = "fpc"), id = ~1, fpc = ~fpc),
    survey("apisrs", "api00", list(weights = "pw"), id = ~1, weights = ~pw),
    survey("apistrat", "enroll", list(strata = "stype", size = "fpc"), id = ~1, strata = ~stype, fpc = ~fpc),
    survey("apistrat", "api00", list(strata = "stype", weights = "pw"), id = ~1, strata = ~stype, weights = ~pw),
    survey("apiclus1", "enroll", list(cluster = "dnum", size = "fpc"), id = ~dnum, fpc = ~fpc),
    survey("apiclus1", "api00", list(cluster = "dnum", size = "fpc", weights = "pw"), id = ~dnum, fpc = ~fpc, weights = ~pw),
    survey("apiclus2", "api00", list(cluster = "dnum", size = c("fpc1", "fpc2")), id = ~dnum + I(seq_along(dnum)), fpc = ~fpc1 + fpc2),
    survey("mu284", "y1", list(cluster = c("id1", "id2"), size = c("n1", "n2")), id = ~id1 + id2, fpc = ~n1 + n2),
    survey("election", "Bush", list(probability = "p"), id = ~1, probs = ~p),
    survey("election", "Kerry", list(probability = "p", joint = TRUE), id = ~1, fpc = ~p, pps = ppsmat(joint, tolerance = 0))
  )
)
text <- jsonlite::toJSON(cases, auto_unbox = TRUE, digits = I(12), null = "null", na = "null")
writeLines(gsub('},{"data"', '},\n{"data"', text, fixed = TRUE), "estimating_r.json")
