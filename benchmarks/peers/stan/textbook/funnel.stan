parameters {
  real watched;
  vector[9] x;
}
model {
  watched ~ normal(0, 3);
  x ~ normal(0, exp(watched / 2));
}
