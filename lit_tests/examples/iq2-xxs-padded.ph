// With padding in place of the swizzle, the IQ2_XXS projection's two stages no longer fit.
// RUN: sed 's/@swizzle$/@swizzle(off) @padstage/' %S/../../examples/iq2_xxs_projection.ph > %t.ph
// RUN: not phobos compile %t.ph 2>&1 | filecheck %s

// CHECK: error: {{.*}}`iq2_xxs_projection`{{.*}} 52224 bytes, and the limit is 49152
// CHECK: `x`, i8 128x128: 36,864 bytes (2 stages of 18,432, 4,096 of padding)
// CHECK: together 52,224 bytes
// CHECK: without `@padstage` it fits in 48,128 bytes
