// RUN: phobos-opt %s --split-input-file --verify-diagnostics
// RUN: not phobos-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: error: Operation tile.nonsense is not registered
// CHECK-NEXT: --> {{.*}}malformed.mlir:8:
tile.kernel @unknown_op() {
  // expected-error @+1 {{tile.nonsense is not registered}}
  %x = tile.nonsense "block.x" : i32
}

// -----

// CHECK: --> {{.*}}malformed.mlir:17:3
// CHECK: 17 | %x = tile.id "block.w" : i32
tile.kernel @bad_attribute() {
  // expected-error @below {{`tile.id` is malformed}}
  %x = tile.id "block.w" : i32
}

// -----

tile.kernel @use_before_definition() {
  %sum = arith.addi %x, %x : i32  // expected-error {{operand 0 is not defined before this use}}
  %x = tile.id "block.x" : i32
}

// -----

tile.kernel @bad_type() {
  // expected-error @+1 {{i7 is not an element type}}
  %t = tile.alloc "t" : !tile.buffer<4x8xi7>
}

// -----

tile.kernel @unclosed_string() {
  // expected-error @+1 {{closing string literal}}
  %x = tile.id "block.x : i32 // with enough characters after it to stall a backtracking lexer
}

// -----

// A chunk with no fault is still processed.
// CHECK: tile.kernel @fine
tile.kernel @fine() {
  %x = tile.id "block.x" : i32
}
