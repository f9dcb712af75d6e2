data {
  int N;
  matrix[N, 4] X;
  vector[N] y;
}
parameters {
  vector[4] b;
  real<lower=0> watched;
}
model {
  b ~ normal(0, 1000);
  watched ~ normal(0, 20);
  y ~ normal(X * b, watched);
}
