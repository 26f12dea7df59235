// RUN: not phobos-opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s

// CHECK-NOT: `first`
kernel expected() {
  // expected-error @+1 {{`first`}}
  let x = first
}

// -----

// CHECK: error: unexpected error: {{.*}}`second`
// CHECK-NEXT: --> {{.*}}verify-diagnostics.ph:14:11
kernel unexpected() {
  let x = second
}

// -----

// CHECK: error: expected error "third" was not produced
kernel unmet() {
  // expected-error @below {{third}}
  let x = 3
}
