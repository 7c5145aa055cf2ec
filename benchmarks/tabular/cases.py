"""The tables. netcli's defaults may be tuned on `TUNING`, and never on `HELD_OUT`."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.tabular.sources import Arff, Delimited, Download, RDataset, Source

Task = Literal["binary", "multiclass", "regression"]


@dataclass(frozen=True)
class Case:
    source: Source
    target: str
    task: Task
    drop: str = ""
    """Columns that leak the target or identify a row, separated by spaces."""
    codes: str = ""
    """Integer columns that are categories, separated by spaces. Only the peers are told."""
    max_rows: int | None = None
    """A larger table is sampled down to this size."""


TUNING = {
    "credit_approval": Case(Arff("classification/crx/crx.dat"), "Class", "binary"),
    "german_credit": Case(Delimited("classification/german/german.data.txt", " "), "x20", "binary"),
    "orange_juice": Case(RDataset("ISLR", "OJ"), "Purchase", "binary", codes="StoreID STORE"),
    "pima": Case(Arff("classification/pima/pima.dat"), "Class", "binary"),
    "abalone_17": Case(
        Arff("classification/abalone-17_vs_7-8-9-10/abalone-17_vs_7-8-9-10.dat"), "Class", "binary"
    ),
    "caravan": Case(RDataset("ISLR", "Caravan"), "Purchase", "binary", codes="MOSTYPE MOSHOOFD"),
    "cells": Case(RDataset("modeldata", "cells"), "class", "binary", drop="case"),
    "credit_data": Case(RDataset("modeldata", "credit_data"), "Status", "binary"),
    "amazon_access": Case(
        Download("amazon_access.csv", "Kaggle's Amazon Employee Access Challenge (its train.csv)"),
        "ACTION",
        "binary",
        codes="RESOURCE MGR_ID ROLE_ROLLUP_1 ROLE_ROLLUP_2 ROLE_DEPTNAME ROLE_TITLE "
        "ROLE_FAMILY_DESC ROLE_FAMILY ROLE_CODE",
    ),
    "car_crashes": Case(
        RDataset("DAAG", "nassCDS"), "dead", "binary", drop="injSeverity caseid weight"
    ),
    "vote_2016": Case(
        RDataset("stevedata", "TV16"), "votetrump", "binary", drop="uid", max_rows=15_000
    ),
    "churn": Case(RDataset("modeldata", "mlc_churn"), "churn", "binary"),
    "page_blocks": Case(Arff("classification/page-blocks0/page-blocks0.dat"), "Class", "binary"),
    "spam": Case(RDataset("DAAG", "spam7"), "yesno", "binary"),
    "flight_software": Case(Arff("classification/pc1/pc1.arff"), "defects", "binary"),
    "segment": Case(Arff("classification/segment0/segment0.dat"), "Class", "binary"),
    "contraceptive": Case(
        Arff("classification/contraceptive/contraceptive.dat"),
        "Contraceptive_method",
        "multiclass",
        codes="Husband_occupation",
    ),
    "yeast": Case(
        Delimited("classification/yeast/yeast.data.txt", r"\s+"), "x9", "multiclass", drop="x0"
    ),
    "hpc_data": Case(RDataset("modeldata", "hpc_data"), "class", "multiclass"),
    "splice": Case(Arff("classification/splice/splice.dat"), "Class", "multiclass"),
    "bird_strikes": Case(
        RDataset("openintro", "birds"),
        "time_of_day",
        "multiclass",
        drop="opid remarks date",
        max_rows=12_000,
    ),
    "fars": Case(
        Arff("classification/fars/fars.dat"),
        "INJURY_SEVERITY",
        "multiclass",
        drop="HISPANIC_ORIGIN RACE",  # recorded only for the dead
        max_rows=11_000,
    ),
    "concrete": Case(RDataset("modeldata", "concrete"), "compressive_strength", "regression"),
    "fish_toxicity": Case(
        Delimited("regression/qsar-fish-toxicity/qsar_fish_toxicity.csv", ";"), "x6", "regression"
    ),
    "sacramento": Case(RDataset("modeldata", "Sacramento"), "price", "regression"),
    "airfoil": Case(
        Delimited("regression/airfoil/airfoil_self_noise.dat.txt", "\t"), "x5", "regression"
    ),
    "ames": Case(RDataset("modeldata", "ames"), "Sale_Price", "regression"),
    "communities": Case(
        Delimited("regression/communities/communities.data"),
        "x127",
        "regression",
        drop="x1 x2 x3 x4",
        codes="x0",
    ),
    "doctor_visits": Case(RDataset("AER", "NMES1988"), "visits", "regression"),
    "diamonds": Case(RDataset("ggplot2", "diamonds"), "price", "regression", max_rows=30_000),
    "gss_wages": Case(
        RDataset("stevedata", "gss_wages"), "realrinc", "regression", codes="occ10", max_rows=20_000
    ),
    "hotel_rates": Case(
        RDataset("modeldata", "hotel_rates"),
        "avg_price_per_room",
        "regression",
        drop="arrival_date",
    ),
    "protein": Case(Delimited("regression/casp/CASP.csv", header=True), "RMSD", "regression"),
}

HELD_OUT = {
    "alzheimers": Case(RDataset("modeldata", "ad_data"), "Class", "binary"),
    "heart_disease": Case(Arff("classification/saheart/saheart.dat"), "Chd", "binary"),
    "hypothyroid": Case(
        Delimited("classification/hypothyroid/hypothyroid.data.txt"), "x0", "binary"
    ),
    "software_defects": Case(Arff("classification/kc1/kc1.arff.txt"), "defects", "binary"),
    "police_stops": Case(
        RDataset("carData", "MplsStops"),
        "personSearch",
        "binary",
        drop="idNum date vehicleSearch citationIssued",
        codes="policePrecinct",
        max_rows=20_000,
    ),
    "vietnam_injuries": Case(
        RDataset("Ecdat", "VietNamI"), "injury", "binary", drop="actdays", codes="commune"
    ),
    "ecoli": Case(
        Delimited("classification/ecoli/ecoli.data.txt", r"\s+"), "x8", "multiclass", drop="x0"
    ),
    "skillcraft": Case(
        Delimited("regression/skillcraft1/SkillCraft1_Dataset.csv", header=True),
        "LeagueIndex",
        "multiclass",
        drop="GameID",
    ),
    "youth_sleep": Case(RDataset("openintro", "yrbss"), "school_night_hours_sleep", "multiclass"),
    "birth_weight": Case(
        RDataset("openintro", "ncbirths"), "weight", "regression", drop="lowbirthweight"
    ),
    "college": Case(RDataset("ISLR", "College"), "Apps", "regression", drop="Accept Enroll"),
    "loan_rates": Case(
        RDataset("openintro", "loans_full_schema"),
        "interest_rate",
        "regression",
        drop="grade sub_grade installment loan_status balance paid_total paid_principal "
        "paid_interest paid_late_fees",
    ),
    "check_times": Case(
        RDataset("modeldata", "check_times"), "check_time", "regression", drop="package status"
    ),
    "movies": Case(
        RDataset("ggplot2movies", "movies"),
        "rating",
        "regression",
        drop="title r1 r2 r3 r4 r5 r6 r7 r8 r9 r10",
        max_rows=30_000,
    ),
}

CASES = TUNING | HELD_OUT
