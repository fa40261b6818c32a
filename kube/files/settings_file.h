#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/config/settings.h"

namespace berth {

// The one document of a configuration file. Throws InputError. Repeated keys are noted in `warnings`, if given.
Settings read_settings_file(const std::string& path, std::vector<std::string>* warnings = nullptr);
Settings parse_settings(std::string_view text, const std::string& name, std::vector<std::string>* warnings = nullptr);
std::string settings_to_json(const Settings& settings);

}  // namespace berth
