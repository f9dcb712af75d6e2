data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0> watched;
}
model {
  watched ~ lognormal(6, 0.5);
  y ~ uniform(0, watched);
}
