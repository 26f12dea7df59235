// RUN: phobos-opt %s --print-debuginfo | filecheck %s

// CHECK-DAG: math.exp {{.*}} loc("{{.*}}locations.ph":4:14)
fn grow(v) = exp(v)

kernel locations(X: tensor<f32>[8, 8]) {
  // CHECK-DAG: tile.copy {{.*}} loc("{{.*}}locations.ph":8:3)
  var t = X[:, :]
  // Ops of the library stand at the call.
  // CHECK-DAG: arith.maxnumf {{.*}} loc("{{.*}}locations.ph":11:7)
  t = relu(grow(t))
}
