functions {
  vector slope(vector z, vector rate) {
    return [(rate[1] - rate[2] * z[2]) * z[1], (rate[4] * z[1] - rate[3]) * z[2]]';
  }
}
data {
  int N;
  array[N] vector[2] y;
}
parameters {
  vector<lower=0>[4] rate;
  vector<lower=0>[2] sigma, z;
}
model {
  rate ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  sigma ~ lognormal(-1, 1);
  z ~ lognormal(log(10), 1);
  vector[2] state = z;
  y[1] ~ lognormal(log(state), sigma);
  for (n in 2:N) {
    for (step in 1:5) {
      vector[2] a = slope(state, rate);
      vector[2] b = slope(state + 0.1 * a, rate);
      vector[2] c = slope(state + 0.1 * b, rate);
      state += (a + 2 * b + 2 * c + slope(state + 0.2 * c, rate)) / 30;
    }
    y[n] ~ lognormal(log(state), sigma);
  }
}
generated quantities {
  real watched = rate[1];
}
