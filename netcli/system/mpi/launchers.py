"""What a launcher's environment variables say about the job, read without loading MPI."""

import os

from netcli.errors import input_error

# Each variable in which a launcher gives a process its rank, and those that may give the size.
LAUNCHER_VARIABLES = {
    "PMI_RANK": ["PMI_SIZE"],  # MPICH, Intel MPI, MS-MPI, `srun --mpi=pmi2`
    "PMI_ID": ["MV2_COMM_WORLD_SIZE", "MVP_COMM_WORLD_SIZE"],  # `mpiexec -pmi-port`, `mpirun_rsh`
    "MV2_COMM_WORLD_RANK": ["MV2_COMM_WORLD_SIZE"],  # MVAPICH2
    "MVP_COMM_WORLD_RANK": ["MVP_COMM_WORLD_SIZE"],  # MVAPICH
    "OMPI_COMM_WORLD_RANK": ["OMPI_COMM_WORLD_SIZE"],  # Open MPI
    "PMIX_RANK": ["OMPI_COMM_WORLD_SIZE"],  # any PMIx launcher
    "PALS_RANKID": ["PMI_SIZE"],  # Cray PALS
    "ALPS_APP_PE": ["PMI_SIZE"],  # Cray ALPS
}
LOCAL_SIZE_VARIABLES = "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"  # the ranks on this host
SLURM_SIZE_VARIABLE = "SLURM_STEP_NUM_TASKS"


def _integer_variable(name: str) -> int:
    """Return an environment variable's value, or 0 if it is unset or empty."""
    try:
        return int(os.environ.get(name) or 0)
    except ValueError:
        message = f"the launcher's variable {name} is {os.environ[name]!r}, not a whole number"
        raise input_error(message, help="unset it, and let the launcher set it") from None


def _has_slurm_mpi() -> bool:
    """Return whether `srun` offers MPI in a way that gives the size only in Slurm's variable."""
    return SLURM_SIZE_VARIABLE in os.environ and (
        os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.")
        or "PMI_CONTROL_PORT" in os.environ  # Cray's PMI
        or "I_MPI_PMI_LIBRARY" in os.environ  # Intel MPI, through Slurm's PMI library
    )


def launched_rank() -> int:
    return max(map(_integer_variable, LAUNCHER_VARIABLES))


def min_ranks() -> int:
    """Return how many ranks the environment proves were launched, without loading MPI.

    The largest figure counts, since `mpiexec` inside `srun` passes on the variables of both.
    """
    sizes = [name for names in LAUNCHER_VARIABLES.values() for name in names]
    sizes += [*LOCAL_SIZE_VARIABLES, *([SLURM_SIZE_VARIABLE] if _has_slurm_mpi() else [])]
    return max(launched_rank() + 1, *map(_integer_variable, sizes))


def needs_mpi() -> bool:
    """Return whether there are several ranks, or a launcher that gives their number only by MPI."""
    launchers = {name for name in LAUNCHER_VARIABLES if name in os.environ}
    if _has_slurm_mpi():
        launchers -= {"PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE"}
    is_size_unknown = any(os.environ.keys().isdisjoint(LAUNCHER_VARIABLES[x]) for x in launchers)
    return is_size_unknown or min_ranks() > 1


def slurm_tasks() -> int:
    """Return how many tasks `srun` started, with MPI or without."""
    return _integer_variable(SLURM_SIZE_VARIABLE)
