// The initial state: plane waves in the periodic unit cube, each of which decays on its own.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace heat3d {

struct Wave {
  double amplitude;
  std::array<double, 3> periods;
  double phase;

  double decay_rate() const {
    const double wavenumber = 2 * std::numbers::pi * std::hypot(periods[0], periods[1], periods[2]);
    return wavenumber * wavenumber;
  }
};

// With no symmetry, so that a swapped face shows.
inline constexpr std::array<Wave, 3> waves = {
    {{1.0, {1, 1, 0}, 0.3}, {0.8, {1, -1, 1}, 1.1}, {0.6, {0, 2, -1}, 2.0}}};

inline double exact(const std::array<double, 3>& at, double time) {
  double sum = 0;
  for (const Wave& wave : waves) {
    const double turns = (wave.periods[0] * at[0]) + (wave.periods[1] * at[1]) + (wave.periods[2] * at[2]);
    sum += wave.amplitude * std::exp(-wave.decay_rate() * time) *
           std::cos((2 * std::numbers::pi * turns) + wave.phase);
  }
  return sum;
}

/// A bound on the scheme's error: it gets each decay rate r wrong by less than r² h² / 12.
inline double tolerance(double spacing, double time) {
  double sum = 1e-12;
  for (const Wave& wave : waves) {
    const double rate = wave.decay_rate();
    sum += wave.amplitude * std::exp(-rate * time) *
           std::expm1(std::min(50.0, rate * rate * spacing * spacing / 12 * time));
  }
  return sum;
}

}  // namespace heat3d
