data {
  int N;
  array[N] int group;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[30] z;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 2);
  z ~ std_normal();
  y ~ normal((mu + tau * z)[group], 1);
}
generated quantities {
  real watched = log(tau);
}
