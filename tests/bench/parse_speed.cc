// Prints the megabytes a second at which simdjson reads and parses a file: the yardstick for loading.
#include <simdjson.h>

#include <chrono>
#include <filesystem>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto began = std::chrono::steady_clock::now();
  simdjson::dom::parser parser;
  if (parser.load(argv[1]).error() != simdjson::SUCCESS) return 1;
  const auto microseconds = (std::chrono::steady_clock::now() - began) / std::chrono::microseconds(1);
  std::cout << std::filesystem::file_size(argv[1]) / (microseconds + 1) << '\n';
}
