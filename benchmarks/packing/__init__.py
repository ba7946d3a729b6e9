"""GPU packing on Alibaba's openb trace, by the protocol of the FGD paper."""
