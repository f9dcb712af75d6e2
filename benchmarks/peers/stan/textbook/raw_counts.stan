data {
  int N;
  matrix[N, 3] X;
  array[N] int y;
}
parameters {
  vector[3] b;
  real<lower=0> dispersion;
}
model {
  b ~ normal(0, 10);
  dispersion ~ gamma(2, 0.1);
  y ~ neg_binomial_2(exp(X * b), dispersion);
}
generated quantities {
  real watched = 1e5 * b[2];
}
