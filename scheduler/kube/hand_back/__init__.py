"""Moving pending pods from Berth to another scheduler, through their controllers."""
