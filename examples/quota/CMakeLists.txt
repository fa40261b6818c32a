cmake_minimum_required(VERSION 3.25)
project(QuotaScheduler LANGUAGES CXX)

find_package(Berth REQUIRED)
add_executable(quota-scheduler main.cc)
target_link_libraries(quota-scheduler PRIVATE Berth::cli)
