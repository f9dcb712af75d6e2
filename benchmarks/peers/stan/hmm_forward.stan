// hmm.stan for stanli, which has no hmm_marginal.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  simplex[2] theta1, theta2;
  positive_ordered[2] mu;
}
model {
  vector[N] emit1 = -0.5 * square(y - mu[1]);
  vector[N] emit2 = -0.5 * square(y - mu[2]);
  vector[2] from1 = log(theta1);
  vector[2] from2 = log(theta2);
  real in1 = emit1[1];
  real in2 = emit2[1];
  for (t in 2 : N) {
    real next1 = log_sum_exp(in1 + from1[1], in2 + from2[1]) + emit1[t];
    in2 = log_sum_exp(in1 + from1[2], in2 + from2[2]) + emit2[t];
    in1 = next1;
  }
  mu ~ normal([3, 10], 1);
  target += log_sum_exp(in1, in2);
}
