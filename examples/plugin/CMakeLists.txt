cmake_minimum_required(VERSION 3.25)
project(RackScheduler LANGUAGES CXX)

find_package(Berth REQUIRED)
add_executable(rack-scheduler main.cc)
target_link_libraries(rack-scheduler PRIVATE Berth::cli)
