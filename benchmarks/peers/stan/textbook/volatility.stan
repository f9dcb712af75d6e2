data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0> watched;
  vector[N] h;
}
model {
  watched ~ exponential(10);
  h[1] ~ std_normal();
  h[2:N] ~ normal(0.95 * h[1:N - 1], watched);
  y ~ normal(0, exp(h / 2));
}
