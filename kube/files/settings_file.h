#pragma once

#include <string>
#include <string_view>

#include "framework/config/settings.h"

namespace berth {

// The one document of a configuration file. Throws InputError.
Settings read_settings_file(const std::string& path);
Settings parse_settings(std::string_view text, const std::string& name);
std::string settings_to_json(const Settings& settings);

}  // namespace berth
