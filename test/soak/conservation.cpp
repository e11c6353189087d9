//     millrace-sim [--manual] --port keep -- conservation SEED PACKETS FAULTS
#include "soak/life.hpp"

int main(int argc, char** argv) {
    soak::require(argc == 4, "give a seed, a number of packets and a number of faults");
    soak::run<soak::Life>(argv, true);
}
