// RUN: phobos-opt %s -p tile-padstage | filecheck %s

// The pad is 8 elements, and at least 16 bytes.
// CHECK-LABEL: @padded
tile.kernel @padded() attributes {padstage} {
  // CHECK-NEXT: !tile.buffer<8x128xi8, #tile.padded<16>>
  %bytes = tile.alloc "bytes" {role = "staging"} : !tile.buffer<8x128xi8>
  // CHECK-NEXT: !tile.buffer<8x64xf16, #tile.padded<16>>
  %halves = tile.alloc "halves" {role = "staging"} : !tile.buffer<8x64xf16>
  // CHECK-NEXT: !tile.buffer<8x64xf32, #tile.padded<32>>
  %floats = tile.alloc "floats" {role = "staging"} : !tile.buffer<8x64xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: padded
tile.kernel @left_alone() attributes {padstage} {
  %declared = tile.alloc "declared" : !tile.buffer<8x128xi8>
  %short = tile.alloc "short" {role = "staging"} : !tile.buffer<8x96xi8>
  %one_row = tile.alloc "one_row" {role = "staging"} : !tile.buffer<1x128xi8>
  %swizzled = tile.alloc "swizzled" {role = "staging"} : !tile.buffer<8x128xi8, #tile.swizzle<rows = [16]>>
  %flattened = tile.alloc "flattened" {role = "staging"} : !tile.buffer<8x128xi8>
  %row = tile.flat %flattened : !tile.buffer<8x128xi8> -> !tile.view<1x1024xi8>
}

tile.kernel @not_asked() {
  %t = tile.alloc "t" {role = "staging"} : !tile.buffer<8x128xi8>
}

tile.kernel @left_to_the_solver() attributes {padstage, swizzle = "all"} {
  %t = tile.alloc "t" {role = "staging"} : !tile.buffer<8x128xi8>
}
