#pragma once

#include <stdexcept>

namespace berth {

// A mistake in a file, flag or object that the user can mend. The text gives the place and the cause.
// Commands turn it into exit status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace berth
