"""The form of an Applied Model Card: v0.2 of github.com/coalition-for-health-ai/mc-schema."""

from __future__ import annotations

NAMESPACE = "https://mc.chai.org/v0.2/schema.xsd"
PARTS = {
    "BasicInfo": "ModelName ModelDeveloper DeveloperContact",
    "ReleaseInfo": "ReleaseStage ReleaseDate ReleaseVersion GlobalAvailability RegulatoryApproval",
    "ModelSummary": "Summary",
    "UsesAndDirections": (
        "IntendedUseAndWorkflow PrimaryIntendedUsers HowToUse TargetedPatientPopulation CautionedOutOfScopeSettings"
    ),
    "Warnings": "KnownRisksAndLimitations KnownBiasesOrEthicalConsiderations ClinicalRiskLevel",
    "AISystemFacts": (
        "OutcomesAndOutputs ModelType FoundationModels InputDataSource OutputAndInputDataTypes "
        "DevelopmentDataCharacterization BiasMitigationApproaches OngoingMaintenance Security Transparency"
    ),
    "TransparencyInformation": "FundingSource ThirdPartyInformation StakeholdersConsulted",
    "Resources": (
        "EvaluationReferences ClinicalTrial PeerReviewedPublications ReimbursementStatus PatientConsentOrDisclosure"
    ),
}
"""Each part's fields of text, in the schema's order."""
FIELDS = (*(name for names in PARTS.values() for name in names.split() if name != "ModelName"), "Bibliography")
"""Those that a review's file may fill."""
