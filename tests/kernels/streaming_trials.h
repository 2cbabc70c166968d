#pragma once

namespace jax_cann {

// Whether StreamingTrials finds the faster way on made-up times. Prints what fails.
bool check_streaming_trials();

}  // namespace jax_cann
