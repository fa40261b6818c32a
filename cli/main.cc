#include "cli/app.h"
#include "plugins/builtin.h"

int main(int argc, char** argv) { return berth::run_app(argc, argv, berth::builtin_registry()); }
