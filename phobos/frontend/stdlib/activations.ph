// Activation functions, defined as in PyTorch.

fn relu(x) = max(x, 0)
fn relu6(x) = clamp(x, 0, 6)
fn squared_relu(x) = square(relu(x))
fn leaky_relu(x, slope) = max(x, x * slope)
fn hardtanh(x) = clamp(x, -1, 1)
fn threshold(x, th, value) = where(x > th, x, value)
fn hardshrink(x, l) = where(abs(x) > l, x, 0.0)
fn softshrink(x, l) = x - clamp(x, -l, l)
fn tanhshrink(x) = x - tanh(x)

fn elu(x, alpha) = where(x > 0.0, x, alpha * (exp(x) - 1.0))
fn celu(x, alpha) = where(x > 0.0, x, alpha * (exp(x / alpha) - 1.0))
fn selu(x) = 1.0507009873554805 * elu(x, 1.6732632423543772)

fn sigmoid(x) = _rcp(1.0 + exp2(x * -1.4426950408889634))
fn log_sigmoid(x) = min(x, 0.0) - _softplus_tail(x)
fn hardsigmoid(x) = clamp(x * 0.16666666666666666 + 0.5, 0.0, 1.0)
fn silu(x) = x * sigmoid(x)
fn swish(x, beta) = x * sigmoid(beta * x)
fn quick_gelu(x) = swish(x, 1.702)
fn hardswish(x) = x * hardsigmoid(x)

fn gelu(x) = 0.5 * x * (1.0 + erf(x * 0.7071067811865476))
// 1 + tanh(u) is 2 sigmoid(2u), which keeps its accuracy where tanh is near -1.
fn gelu_tanh(x) = x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))

fn _softplus_tail(x) = log(1.0 + exp2(abs(x) * -1.4426950408889634))
fn softplus(x) = max(x, 0.0) + _softplus_tail(x)
fn mish(x) = x * tanh(softplus(x))
fn softsign(x) = x / (1.0 + abs(x))

fn swiglu(gate, up) = silu(gate) * up
fn geglu(gate, up) = gelu(gate) * up
fn geglu_tanh(gate, up) = gelu_tanh(gate) * up
fn reglu(gate, up) = relu(gate) * up
