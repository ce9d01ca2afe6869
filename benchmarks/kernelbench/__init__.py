"""KernelBench problems (github.com/ScalingIntelligence/KernelBench, MIT licence), from a checkout of it."""
